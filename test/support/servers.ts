import { randomBytes } from 'node:crypto';
import { LOOPBACK } from '../../sandbox/ports.ts';

export interface Servers {
  dataFolder: string;
  logFolder: string;
  kubeconfig: string;
  temporalPort: number;
  temporalUiUrl: string;
}

/** The control plane and the Temporal that all files of this run share. */
export function servers(): Servers {
  const text = process.env.ZONEGATE_TEST_SERVERS;
  if (!text) {
    throw new Error('This file is in the pure project of jest.config.mjs: no server runs.');
  }
  return JSON.parse(text);
}

export function sharedTemporalAddress(): string {
  return `${LOOPBACK}:${servers().temporalPort}`;
}

export function uniqueName(prefix: string): string {
  return `${prefix}-${randomBytes(4).toString('hex')}`;
}

/** Undoes steps in reverse order, each once, and goes on past one that fails. */
export class Cleanup {
  private readonly steps: (() => unknown)[] = [];

  add(step: () => unknown): void {
    this.steps.push(step);
  }

  async run(): Promise<void> {
    const errors = [];
    for (let step = this.steps.pop(); step; step = this.steps.pop()) {
      try {
        await step();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}
