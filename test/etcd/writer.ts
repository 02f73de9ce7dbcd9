import { sleep } from '../../runtime/wait.ts';

const PAUSE_MS = 50;

async function call(url: string, verb: string, request: object): Promise<any> {
  const response = await fetch(`${url}/v3/kv/${verb}`, {
    method: 'POST',
    body: JSON.stringify(request),
    headers: { connection: 'close' },
    signal: AbortSignal.timeout(3000),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(`${url} answers ${response.status}: ${text}`);
  return JSON.parse(text);
}

/** The writer's keys that one member holds, by a linearizable read. */
export async function keysAt(url: string): Promise<Set<string>> {
  const range = { key: btoa('write/'), range_end: btoa('write0'), keys_only: true };
  const { kvs = [] } = await call(url, 'range', range);
  return new Set(kvs.map(({ key }: any) => atob(key)));
}

/** Writes a new key again and again, to each member in turn. */
export class Writer {
  readonly acknowledged: string[] = [];
  private readonly stopping = new AbortController();
  private readonly stopped: Promise<void>;

  constructor(private readonly memberUrls: () => string[]) {
    this.stopped = this.run();
  }

  stop(): Promise<void> {
    this.stopping.abort();
    return this.stopped;
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    for (let count = 0; !signal.aborted; count++) {
      const urls = this.memberUrls();
      const key = `write/${count}`;
      try {
        await call(urls[count % urls.length], 'put', { key: btoa(key), value: btoa('x') });
        this.acknowledged.push(key);
      } catch {
        // The member is stopping, or a leader is being elected. Nothing was promised.
      }
      await sleep(PAUSE_MS, signal);
    }
  }
}
