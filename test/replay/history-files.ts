import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { historyToJSON } from '@temporalio/common/proto-utils';

const FOLDER = fileURLToPath(new URL('histories', import.meta.url));

const SCRUBBED = 'scrubbed';

/** Takes out what names the recording machine. A replay compares none of it. */
function scrub(key: string, value: any): unknown {
  if (/identity$/i.test(key) || key === 'stackTrace') return SCRUBBED;
  return value?.kind === 'TASK_QUEUE_KIND_STICKY' ? { ...value, name: SCRUBBED } : value;
}

export function saveHistory(name: string, history: Parameters<typeof historyToJSON>[0]): void {
  const { events } = JSON.parse(historyToJSON(history), scrub);
  const lines = events.map((event: object) => JSON.stringify(event));
  writeFileSync(join(FOLDER, `${name}.json`), `{"events":[\n${lines.join(',\n')}\n]}\n`);
}

export function loadHistories() {
  return readdirSync(FOLDER).map((file) => {
    const history = JSON.parse(readFileSync(join(FOLDER, file), 'utf8'));
    const { workflowId, workflowType } = history.events[0].workflowExecutionStartedEventAttributes;
    return { name: basename(file, '.json'), type: workflowType.name, workflowId, history };
  });
}

/** The whole history as text, with its payloads decoded. */
export function plainTextOf(history: object): string {
  return JSON.stringify(history, (key, value) =>
    key === 'data' && typeof value === 'string' ? Buffer.from(value, 'base64').toString() : value,
  );
}
