import { setCpuRule, unsetCpuRule } from './cpu-rule.ts';
import { holdRecordOn } from '../../kube/autoscale/hold-record.ts';
import { assertSettable, containersWithoutCpuRequest } from '../scalable.ts';
import { readScale } from '../../kube/scale.ts';
import { describeBounds } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { listOf, quoted } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import type { SetOptions } from './options.ts';
import type { ConnectionOptions } from '../options.ts';
import { note, say } from '../output.ts';
import { chooseSubject, inSession } from '../subject.ts';

export async function set(typed: string, options: SetOptions): Promise<void> {
  const { min, max, cpuPercent } = options;
  if (max < min) throw new UserError(`--max ${max} is below --min ${min}.`);
  await inSession(options, async (session) => {
    const subject = await chooseSubject(session, typed);
    assertSettable(subject);
    const { namespace, reference } = subject;
    const rule = { min, max, cpuPercent };
    const { name, before } = await setCpuRule(session, namespace, reference, rule);
    const terms = `${describeBounds(rule)} replicas at ${cpuPercent}% CPU`;
    say(`HPA ${name} ${before ? 'updated' : 'created'}: ${labelOf(reference)} runs ${terms}.`);

    if (before && before.target.apiVersion !== reference.apiVersion) {
      const stale = quoted(before.target.apiVersion);
      say(`Its scaleTargetRef was repaired from ${stale} to ${reference.apiVersion}.`);
    }
    if (before && holdRecordOn(before.metadata))
      note('warning: These bounds replace a running hold.');
    if ((await readScale(session.kube, subject))?.replicas === 0) {
      note('warning: The count is 0, which suspends the HPA until someone scales above 0.');
    }
    const unmeasured = containersWithoutCpuRequest(subject);
    if (unmeasured.length > 0) {
      note(`warning: The HPA cannot measure CPU until ${listOf(unmeasured)} has a CPU request.`);
    }
  });
}

export async function unset(typed: string, options: ConnectionOptions): Promise<void> {
  await inSession(options, async (session) => {
    const { namespace, reference } = await chooseSubject(session, typed);
    const names = await unsetCpuRule(session, namespace, reference);
    const label = labelOf(reference);
    if (names.length === 0) say(`${label} has no HPA in namespace ${namespace}.`);
    else say(`HPA ${listOf(names)} deleted. ${label} keeps its count.`);
  });
}
