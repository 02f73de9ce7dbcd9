import type { Manifests } from '../../kube/manifest-files.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Say } from '../progress.ts';
import type { Sandbox } from '../sandbox.ts';
import { applyManifests, type Outcome } from './apply.ts';

const VERBS = { refused: 'Refused', skipped: 'Skipped', inert: 'Only stored' } as const;

/** Applies the user's manifests and waits for their pods. False if any of that failed. */
export async function rehearse(sandbox: Sandbox, files: Manifests, say: Say): Promise<boolean> {
  for (const file of files.ignoredFiles) say(`Skipped ${file}: it holds no Kubernetes object.`);
  const outcomes = await applyManifests(sandbox.kube, files.manifests);
  for (const { result, object, source, why = '' } of outcomes) {
    if (result === 'applied') continue;
    say(`${VERBS[result]} ${object.kind} ${object.metadata.name} (${source}): ${why}.`);
  }
  const count = (...results: Outcome['result'][]): number =>
    outcomes.filter(({ result }) => results.includes(result)).length;
  say(`Objects applied: ${count('applied', 'inert')} of ${outcomes.length}.`);
  try {
    await sandbox.settled();
  } catch (error) {
    say(`The pods have not settled: ${messageOf(error)}`);
    return false;
  }
  say(`Pods ready: ${sandbox.kubelet.pods().length}.`);
  return count('refused') === 0;
}
