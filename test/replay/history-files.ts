import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { PADDING_SIGNAL } from '../support/padding.ts';

export const HISTORIES = fileURLToPath(new URL('histories', import.meta.url));

/** The only folder that the recorder writes to. A release renames it to the next version. */
const UNRELEASED = 'next';

const SCRUBBED = 'scrubbed';

/** Takes out the padding, and what names the recording machine. A replay compares none of it. */
function scrub(key: string, value: any): unknown {
  if (/identity$/i.test(key) || key === 'stackTrace') return SCRUBBED;
  if (value?.signalName === PADDING_SIGNAL) return { ...value, input: undefined };
  return value?.kind === 'TASK_QUEUE_KIND_STICKY' ? { ...value, name: SCRUBBED } : value;
}

export interface History {
  events: any[];
}

/** A fetched history, in the form that is kept in a file. */
export function scrubbed(history: Parameters<typeof historyToJSON>[0]): History {
  return JSON.parse(historyToJSON(history), scrub);
}

export function saveHistory(name: string, { events }: History): void {
  const lines = events.map((event) => JSON.stringify(event));
  const folder = join(HISTORIES, UNRELEASED);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${name}.json`), `{"events":[\n${lines.join(',\n')}\n]}\n`);
}

/** The format versions: one folder for each release whose workflows may still be running. */
export function frozenVersions(): string[] {
  return versions().filter((version) => version !== UNRELEASED);
}

function versions(): string[] {
  const entries = readdirSync(HISTORIES, { withFileTypes: true });
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
}

export function loadHistories() {
  return versions().flatMap((version) =>
    readdirSync(join(HISTORIES, version)).map((file) => {
      const name = `${version}/${file}`;
      const history: History = JSON.parse(readFileSync(join(HISTORIES, name), 'utf8'));
      const { workflowId, workflowType } =
        history.events[0].workflowExecutionStartedEventAttributes;
      return { name, version, type: workflowType.name, workflowId, history };
    }),
  );
}

/** The whole history as text, with its payloads decoded. */
export function plainTextOf(history: object): string {
  return JSON.stringify(history, (key, value) =>
    key === 'data' && typeof value === 'string' ? Buffer.from(value, 'base64').toString() : value,
  );
}
