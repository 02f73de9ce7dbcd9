import { z } from 'zod';
import { holdRecordOn } from '../../kube/autoscale/hold-record.ts';
import { readScale } from '../../kube/scale.ts';
import { describeBounds } from '../../rules/autoscale/hold.ts';
import { labelOf } from '../../rules/autoscale/references.ts';
import { listOf, quoted } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { withCluster } from '../connect.ts';
import type { ConnectionOptions } from '../options.ts';
import { print, warn } from '../output.ts';
import { assertSettable, chooseSubject, type Subject } from '../subject.ts';
import { setCpuRule, unsetCpuRule } from './cpu-rule.ts';

export type SetOptions = ConnectionOptions & Record<'min' | 'max' | 'cpuPercent', number>;

const cpuSchema = z.object({ cpu: z.unknown().optional() }).optional();
const containerSchema = z.object({
  name: z.string(),
  resources: z.object({ requests: cpuSchema, limits: cpuSchema }).optional(),
});
const podSpecSchema = z.object({ containers: z.array(containerSchema) });
const templatedSchema = z.object({
  spec: z.object({ template: z.object({ spec: podSpecSchema }) }),
});

/** A percentage of CPU is a percentage of the request. A limit alone serves as the request. */
function containersWithoutCpuRequest({ object }: Subject): string[] {
  const containers = templatedSchema.safeParse(object).data?.spec.template.spec.containers ?? [];
  return containers
    .filter(({ resources }) => (resources?.requests?.cpu ?? resources?.limits?.cpu) === undefined)
    .map(({ name }) => name);
}

export async function set(typed: string, options: SetOptions): Promise<void> {
  const { min, max, cpuPercent } = options;
  if (max < min) throw new UserError(`--max ${max} is below --min ${min}.`);
  await withCluster(options, async (session) => {
    const subject = await chooseSubject(session, typed);
    assertSettable(subject);
    const { reference } = subject;
    const rule = { min, max, cpuPercent };
    const { name, before } = await setCpuRule(session, subject, rule);
    const terms = `${describeBounds(rule)} replicas at ${cpuPercent}% CPU`;
    print(`HPA ${name} ${before ? 'updated' : 'created'}: ${labelOf(reference)} runs ${terms}.`);

    if (before && before.target.apiVersion !== reference.apiVersion) {
      const stale = quoted(before.target.apiVersion);
      print(`Its scaleTargetRef was repaired from ${stale} to ${reference.apiVersion}.`);
    }
    if (before && holdRecordOn(before.metadata)) warn('These bounds replace a running hold.');
    if ((await readScale(session.kube, subject))?.replicas === 0) {
      warn('The count is 0, which suspends the HPA until someone scales above 0.');
    }
    const unmeasured = containersWithoutCpuRequest(subject);
    if (unmeasured.length > 0) {
      warn(`The HPA cannot measure CPU until ${listOf(unmeasured)} has a CPU request.`);
    }
  });
}

export async function unset(typed: string, options: ConnectionOptions): Promise<void> {
  await withCluster(options, async (session) => {
    const subject = await chooseSubject(session, typed);
    const names = await unsetCpuRule(session, subject);
    const label = labelOf(subject.reference);
    if (names.length === 0) print(`${label} has no HPA in namespace ${subject.namespace}.`);
    else print(`HPA ${listOf(names)} deleted. ${label} keeps its count.`);
  });
}
