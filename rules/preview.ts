import { ANSWER_LIFETIME_MS, withoutApplication } from './application.ts';
import type { Situation } from './ledger.ts';
import { reconcile } from './reconcile.ts';
import type { Request, Verdict } from './verdict.ts';

export interface Question {
  request: Request;
  dryRun: boolean;
}

/**
 * The verdicts that are final without the group's workflow: any for a dry run, and otherwise only
 * a refusal. So a preview never grants, and a refusal that is retried adds nothing to a history.
 */
export function preview(
  situation: Situation,
  questions: readonly Question[],
): (Verdict | undefined)[] {
  // A real request goes on to the group, which asks the application again. A dry run cannot.
  const ageMs = situation.nowMs - (situation.snapshot.application?.askedAtMs ?? Infinity);
  const current = ageMs > ANSWER_LIFETIME_MS ? withoutApplication(situation) : situation;
  const real = questions.flatMap(({ request, dryRun }) => (dryRun ? [] : [request]));
  const { verdicts } = reconcile(current, real);
  return questions.map(({ request, dryRun }) => {
    if (dryRun) return reconcile(situation, [request]).verdicts[0];
    const verdict = verdicts[real.indexOf(request)];
    return verdict?.kind === 'refused' ? verdict : undefined;
  });
}
