import { messageOf } from '../../rules/text.ts';
import { sleep } from '../../runtime/wait.ts';
import { REMOTE_WRITE_HEADERS, writeRequest } from './remote-write.ts';

export const SAMPLES_PER_PUSH = 32;

const METRIC = 'written';
const PAUSE_MS = 200;

/**
 * Each sample is a series of its own, since gaps in the replicas' blocks would otherwise hide each
 * other's samples. The last label is constant, or the series of a push would hash side by side.
 */
function pushBody(push: number): Buffer {
  const series = Array.from({ length: SAMPLES_PER_PUSH }, (_, slot) => ({
    __name__: METRIC,
    push: String(push),
    slot: String(slot),
    tail: 'the-same-for-every-series',
  }));
  return writeRequest(series, Date.now());
}

async function answerOf(url: string, request: RequestInit = {}): Promise<string> {
  const response = await fetch(url, { ...request, signal: AbortSignal.timeout(60_000) });
  const text = await response.text();
  if (!response.ok) throw new Error(`${response.status} ${text.trim()}`);
  return text;
}

/** Pushes new samples to the distributor until it is stopped. It never retries a push. */
export class Writer {
  readonly acknowledged: number[] = [];
  readonly failures: string[] = [];
  private readonly startedAtMs = Date.now();
  private readonly stopping = new AbortController();
  private readonly stopped: Promise<void>;

  constructor(private readonly distributorUrl: string) {
    this.stopped = this.run();
  }

  stop(): Promise<void> {
    this.stopping.abort();
    return this.stopped;
  }

  /** How many of the acknowledged samples a querier does not return. */
  async countMissing(readerUrl: string): Promise<number> {
    // The default time is rounded down, and would miss the last push.
    const time = Math.ceil(Date.now() / 1000);
    const seconds = time - Math.floor(this.startedAtMs / 1000) + 1;
    const query = `count by (push) (last_over_time(${METRIC}[${seconds}s]))`;
    const search = new URLSearchParams({ query, time: String(time) });
    const { data } = JSON.parse(await answerOf(`${readerUrl}/prometheus/api/v1/query?${search}`));
    const found = new Map<number, number>(
      data.result.map(({ metric, value }: any) => [Number(metric.push), Number(value[1])]),
    );
    const missingOf = (push: number) => SAMPLES_PER_PUSH - (found.get(push) ?? 0);
    return this.acknowledged.reduce((sum, push) => sum + missingOf(push), 0);
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const url = `${this.distributorUrl}/api/v1/push`;
    const headers = REMOTE_WRITE_HEADERS;
    for (let push = 0; !signal.aborted; push++) {
      try {
        await answerOf(url, { method: 'POST', headers, body: pushBody(push) });
        this.acknowledged.push(push);
      } catch (error) {
        this.failures.push(`${new Date().toISOString()} ${messageOf(error)}`);
      }
      await sleep(PAUSE_MS, signal);
    }
  }
}
