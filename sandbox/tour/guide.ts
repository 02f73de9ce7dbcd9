import { z } from 'zod';
import { metadataSchema } from '../../kube/metadata.ts';
import { pathOf, STATEFUL_SETS, ZONE_GROUPS } from '../../kube/resources.ts';
import { type CommandResult, outputOf } from '../command.ts';
import { runKubectl } from '../kubectl.ts';
import type { Kubelet } from '../kubelet/kubelet.ts';
import type { Say } from '../progress.ts';
import { eventually } from '../poll.ts';
import type { Sandbox } from '../sandbox.ts';
import { runTemporal } from '../temporal.ts';

export const NAMESPACE = 'default';

const zoneSchema = z.object({ metadata: metadataSchema, spec: z.object({ replicas: z.number() }) });

const zoneGroupSchema = z.object({
  status: z.object({
    revision: z.string(),
    waits: z.array(z.object({ cause: z.string() })).default([]),
  }),
});

export function check(holds: boolean, expectation: string): asserts holds {
  if (!holds) throw new Error(`expected that ${expectation}`);
}

export function zonesOf(group: string): string[] {
  return ['a', 'b', 'c'].map((letter) => `${group}-zone-${letter}`);
}

/** Runs the tour's commands, prints their output, and reads their effect from the cluster. */
export class Guide {
  readonly kubelet: Kubelet;

  constructor(
    readonly sandbox: Sandbox,
    private readonly say: Say,
  ) {
    this.kubelet = sandbox.kubelet;
  }

  async kubectl(...args: string[]): Promise<void> {
    outputOf('kubectl', await this.run('kubectl', args));
  }

  scale(zone: string, replicas: number): Promise<void> {
    return this.kubectl(...scaleArgs(zone, replicas));
  }

  /** A scale that must be refused, for a reason that has these words. */
  async refusedScale(zone: string, replicas: number, words: string): Promise<void> {
    const before = (await this.zone(zone)).spec.replicas;
    const { code, stderr } = await this.run('kubectl', scaleArgs(zone, replicas));
    check(code !== 0 && stderr.includes(words), `the refusal would say "${words}"`);
    check((await this.zone(zone)).spec.replicas === before, `${zone} would stay at ${before}`);
    const called = this.kubelet.called('POST').some((pod) => pod.startsWith(zone));
    check(!called, `no pod of ${zone} would be called`);
  }

  async signal(group: string, name: string, reason?: string): Promise<void> {
    const input = reason === undefined ? [] : ['--input', JSON.stringify(reason)];
    const target = ['-w', `group:${NAMESPACE}:${group}`];
    const args = ['workflow', 'signal', ...target, '--name', name, ...input];
    outputOf('temporal', await this.run('temporal', args));
  }

  async zone(name: string): Promise<z.infer<typeof zoneSchema>> {
    return zoneSchema.parse(await this.sandbox.kube.get(pathOf(STATEFUL_SETS, NAMESPACE, name)));
  }

  async statusOf(group: string): Promise<z.infer<typeof zoneGroupSchema>['status']> {
    const zoneGroup = await this.sandbox.kube.get(pathOf(ZONE_GROUPS, NAMESPACE, group));
    return zoneGroupSchema.parse(zoneGroup).status;
  }

  /** Waits until these zones have this many pods, and no pod is starting or stopping. */
  async untilAt(zones: readonly string[], replicas: number): Promise<void> {
    await eventually(async () => {
      for (const name of zones) {
        const { spec } = await this.zone(name);
        check(spec.replicas === replicas, `${name} would go to ${replicas}`);
      }
    });
    await this.sandbox.settled();
  }

  /** Prints the command, runs it against the sandbox, and prints its output. */
  private async run(program: 'kubectl' | 'temporal', args: string[]): Promise<CommandResult> {
    const { controlPlane, temporal } = this.sandbox;
    const words = args.map((arg) => (/[ "]/.test(arg) ? `'${arg}'` : arg));
    this.say(`   $ ${program} ${words.join(' ')}`);
    const result = await (program === 'kubectl'
      ? runKubectl(controlPlane.kubeconfig, args)
      : runTemporal(temporal.address, args));
    const lines = (result.stdout + result.stderr).split('\n').filter(Boolean);
    for (const line of lines) this.say(`   ${line}`);
    return result;
  }
}

function scaleArgs(zone: string, replicas: number): string[] {
  return ['scale', `statefulset/${zone}`, `--replicas=${replicas}`];
}
