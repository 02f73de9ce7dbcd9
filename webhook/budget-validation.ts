import { parseBudget } from '../kube/budget.ts';
import { BUDGETS } from '../kube/resources.ts';
import { type AdmissionRequest, type Answer, type Handler, PASS } from './admission-review.ts';

function invalid(reason: string): Answer {
  return { allowed: false, outcome: 'bad-value', code: 400, reason };
}

export const budgetValidationHandler: Handler = {
  answer({ resource, subResource, operation, object }: AdmissionRequest): Promise<Answer> {
    const setsSpec = subResource === '' && (operation === 'CREATE' || operation === 'UPDATE');
    if (resource.resource !== BUDGETS.plural || !setsSpec) return Promise.resolve(PASS);
    const { rule } = parseBudget(object);
    return Promise.resolve(rule.ok ? { allowed: true, outcome: 'admitted' } : invalid(rule.error));
  },

  refusal: ({ namespace, name }, { reason }) =>
    invalid(`${BUDGETS.kind} ${namespace}/${name} is refused, because ${reason}`),
};
