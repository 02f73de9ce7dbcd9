import { evictions, requests } from '../runtime/metrics-inherited.ts';
import { metrics } from '../runtime/metrics.ts';
import type { Answer } from './admission-review.ts';

function countEviction(answer: Answer): void {
  const yes = answer.outcome === 'passed' ? 'pod-not-in-scope' : 'allowed';
  evictions.total.inc(
    answer.allowed ? { reason: yes, status: 200 } : { reason: 'denied', status: answer.code },
  );
}

/** Measures one admission request. `answering` never rejects. */
export async function measured(webhook: string, answering: () => Promise<Answer>): Promise<Answer> {
  const route = { method: 'POST', route: `admission_${webhook.replaceAll('-', '_')}` };
  const isEviction = webhook === 'pod-eviction';
  const addInFlight = (change: number): void => {
    requests.inFlight.inc(route, change);
    if (isEviction) evictions.inFlight.inc(change);
  };
  // A refusal travels in the body of a 200.
  const stop = requests.duration.startTimer({ ...route, status_code: 200, ws: 'false' });
  addInFlight(1);
  const answer = await answering().finally(() => addInFlight(-1));
  stop();
  metrics.admissions.inc({ webhook, outcome: answer.outcome });
  if (isEviction) countEviction(answer);
  return answer;
}

/** The outcomes that an alert watches must exist before their first request. */
export function startCountersOfWebhook(webhook: string): void {
  for (const outcome of ['admitted', 'temporal', 'unreadable']) {
    metrics.admissions.inc({ webhook, outcome }, 0);
  }
}
