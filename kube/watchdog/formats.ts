import { z } from 'zod';
import { MINUTE_MS, SECOND_MS } from '../../rules/time.ts';
import {
  type Check,
  cyclesOf,
  MOST_TARGETS,
  type WatchdogSpec,
  type Probe,
  refKey,
  refLabel,
  type Restarter,
  type Target,
  type TargetRef,
} from '../../rules/watchdog/model.ts';
import * as field from './fields.ts';

function list<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  const tooMany = `may hold at most ${MOST_TARGETS} items`;
  // The length comes first, since ordering the items takes quadratic time.
  const bounded = z.array(z.unknown()).min(1, 'must not be empty').max(MOST_TARGETS, tooMany);
  return bounded.pipe(z.array(item));
}

function checkOrder(targets: Target[], context: z.RefinementCtx): void {
  const labels = targets.map(({ ref }) => refLabel(ref));
  const keys = targets.map(({ ref }) => refKey(ref));
  keys.forEach((key, position) => {
    if (keys.indexOf(key) === position) return;
    const message = `${labels[position] ?? ''} is listed twice`;
    context.addIssue({ code: 'custom', path: [position], message });
  });
  for (const cycle of cyclesOf(targets)) {
    const names = cycle.map((position) => labels[position]).join(' -> ');
    const message = `the dependencies form a cycle: ${names}`;
    context.addIssue({ code: 'custom', path: cycle.slice(0, 1), message });
  }
}

const dependencies = z.array(field.ref).max(MOST_TARGETS).default([]);

const dependantScale = field.mapping({
  // dependency-watchdog's own example puts the dependencies inside the reference.
  scaleRef: field
    .mapping({ ...field.refFields, scaleRefDependsOn: dependencies })
    .refine(field.choosesOneWay, field.ONE_WAY_TO_CHOOSE),
  replicas: field.whole(0).optional(),
  scaleUpDelaySeconds: field.secondsAsMs(0).default(0),
  scaleDownDelaySeconds: field.secondsAsMs(0).default(0),
  scaleRefDependsOn: dependencies,
});

function plainTarget(ref: TargetRef, scaled: boolean): Target {
  const atOnce = { delayMs: 0, after: [] };
  return { ref, scaled, optional: true, up: atOnce, down: { ...atOnce, patienceMs: 0 } };
}

function fromDependantScales(scales: z.output<typeof dependantScale>[]): Target[] {
  const refs = scales.map(({ scaleRef }) => field.toRef(scaleRef));
  const positionOf = (dependency: TargetRef): number => {
    const position = refs.findIndex((ref) => refKey(ref) === refKey(dependency));
    return position >= 0 ? position : refs.push(dependency) - 1;
  };
  const scaled = scales.map((scale): Target => {
    const needs = [...scale.scaleRefDependsOn, ...scale.scaleRef.scaleRefDependsOn];
    return {
      ...plainTarget(field.toRef(scale.scaleRef), true),
      replicas: scale.replicas,
      up: { delayMs: scale.scaleUpDelaySeconds, after: [...new Set(needs.map(positionOf))] },
      down: { delayMs: scale.scaleDownDelaySeconds, after: [], patienceMs: 0 },
    };
  });
  return [...scaled, ...refs.slice(scales.length).map((ref) => plainTarget(ref, false))];
}

const path = field.mapping({ kubeconfigSecretName: field.objectName });

const pathProbe = field
  .mapping({
    name: field.title,
    probe: field.mapping({
      internal: path,
      external: path,
      initialDelaySeconds: field.secondsAsMs(0).default(30 * SECOND_MS),
      timeoutSeconds: field.secondsAsMs(1).default(10 * SECOND_MS),
      probeTimeoutSeconds: field.secondsAsMs(1).optional(),
      periodSeconds: field.secondsAsMs(1).default(10 * SECOND_MS),
      successThreshold: field.whole(1).default(1),
      failureThreshold: field.whole(1).default(3),
    }),
    dependantScales: list(dependantScale).transform(fromDependantScales).superRefine(checkOrder),
  })
  .transform(({ name, probe, dependantScales }): Probe => ({
    kind: 'probe',
    name,
    check: {
      kind: 'paths',
      internalSecret: probe.internal.kubeconfigSecretName,
      externalSecret: probe.external.kubeconfigSecretName,
    },
    periodMs: probe.periodSeconds,
    jitter: 0.2,
    timeoutMs: probe.probeTimeoutSeconds ?? probe.timeoutSeconds,
    startDelayMs: 0,
    recoveryDelayMs: probe.initialDelaySeconds,
    successThreshold: probe.successThreshold,
    failureThreshold: probe.failureThreshold,
    order: 'dependencies',
    targets: dependantScales,
  }));

const namespace = field.shortName.optional();

const pathProbes = field
  .mapping({ namespace, probes: z.array(pathProbe) })
  .transform((file) => file.probes.map((probe) => ({ ...probe, namespace: file.namespace })));

const level = field.mapping({
  level: field.whole(0).default(0),
  initialDelay: field.duration.default(0),
  timeout: field.duration.default(30 * SECOND_MS),
});

const dependentResource = field.mapping({
  ref: field.ref,
  optional: field.flag.default(false),
  scaleUp: level,
  scaleDown: level,
});

type Level = z.output<typeof level>;

function fromLevels(resources: z.output<typeof dependentResource>[]): Target[] {
  const ups = resources.map(({ scaleUp }) => scaleUp);
  const downs = resources.map(({ scaleDown }) => scaleDown);
  const before = (own: Level, all: Level[]): number[] =>
    all.flatMap((other, position) => (other.level < own.level ? [position] : []));
  return resources.map(({ ref, optional, scaleUp, scaleDown }) => ({
    ref,
    scaled: true,
    optional,
    up: { delayMs: scaleUp.initialDelay, after: before(scaleUp, ups) },
    down: {
      delayMs: scaleDown.initialDelay,
      after: before(scaleDown, downs),
      patienceMs: timeAllowedMs(downs.filter((other) => other.level < scaleDown.level)),
    },
  }));
}

/** Levels run one after another, and each may take as long as its slowest member. */
function timeAllowedMs(members: Level[]): number {
  const slowestMs = new Map<number, number>();
  for (const { level, initialDelay, timeout } of members) {
    slowestMs.set(level, Math.max(slowestMs.get(level) ?? 0, initialDelay + timeout));
  }
  return [...slowestMs.values()].reduce((sum, next) => sum + next, 0);
}

// A lease counts as expired this far into the grace period, before the node controller acts.
const GRACE_SHARE = 0.75;

const levelFields = {
  namespace,
  probeInterval: field.period.default(10 * SECOND_MS),
  initialDelay: field.duration.default(30 * SECOND_MS),
  probeTimeout: field.period.default(30 * SECOND_MS),
  backoffJitterFactor: field.factor.default(0.2),
  dependentResourceInfos: list(dependentResource).transform(fromLevels).superRefine(checkOrder),
};

/** Such a file has no name for its probe, which therefore takes that of its Secret. */
function levelProbe(file: z.output<z.ZodObject<typeof levelFields>>, check: Check): Probe {
  return {
    kind: 'probe',
    name: check.internalSecret,
    namespace: file.namespace,
    check,
    periodMs: file.probeInterval,
    jitter: file.backoffJitterFactor,
    timeoutMs: file.probeTimeout,
    startDelayMs: file.initialDelay,
    recoveryDelayMs: 0,
    successThreshold: 1,
    failureThreshold: 1,
    order: 'levels',
    targets: file.dependentResourceInfos,
  };
}

const pathLevelProbe = field
  .mapping({
    ...levelFields,
    internalKubeConfigSecretName: field.objectName,
    externalKubeConfigSecretName: field.objectName,
    successThreshold: field.whole(1).default(1),
    failureThreshold: field.whole(1).default(3),
    internalProbeFailureBackoffDuration: field.duration.default(30 * SECOND_MS),
  })
  .transform((file): Probe[] => [
    {
      ...levelProbe(file, {
        kind: 'paths',
        internalSecret: file.internalKubeConfigSecretName,
        externalSecret: file.externalKubeConfigSecretName,
      }),
      recoveryDelayMs: file.internalProbeFailureBackoffDuration,
      successThreshold: file.successThreshold,
      failureThreshold: file.failureThreshold,
    },
  ]);

const leaseProbe = field
  .mapping({
    ...levelFields,
    kubeConfigSecretName: field.objectName,
    kcmNodeMonitorGraceDuration: field.period.default(40 * SECOND_MS),
    nodeLeaseFailureFraction: field.share.default(0.6),
  })
  .transform((file) => [
    levelProbe(file, {
      kind: 'leases',
      internalSecret: file.kubeConfigSecretName,
      expiryMs: file.kcmNodeMonitorGraceDuration * GRACE_SHARE,
      failureFraction: file.nodeLeaseFailureFraction,
    }),
  ]);

function restarters(
  selectorsByService: Record<string, string[]>,
  file: { namespace?: string; watchDuration: number },
): Restarter[] {
  return Object.entries(selectorsByService).map(([service, podSelectors]) => ({
    kind: 'restarter',
    name: `service/${service}`,
    namespace: file.namespace,
    service,
    podSelectors,
    windowMs: file.watchDuration,
  }));
}

const dependantPod = field.mapping({ name: field.title.optional(), selector: field.selector });
const dependantPods = field
  .mapping({ dependantPods: list(dependantPod) })
  .transform((service) => service.dependantPods.map(({ selector }) => selector));

const oldRestarter = field
  .mapping({
    namespace,
    watchDuration: field.period.default(2 * MINUTE_MS),
    services: z.record(field.shortName, dependantPods),
  })
  .transform((file) => restarters(file.services, file));

const podSelectors = field
  .mapping({ podSelectors: list(field.selector) })
  .transform((service) => service.podSelectors);

const weeder = field
  .mapping({
    namespace,
    watchDuration: field.period.default(5 * MINUTE_MS),
    servicesAndDependantSelectors: z.record(field.shortName, podSelectors),
  })
  .transform((file) => restarters(file.servicesAndDependantSelectors, file));

/** Each format, and the top-level keys by which it is recognized. */
export const FORMATS: { keys: [string, ...string[]]; schema: z.ZodType<WatchdogSpec[]> }[] = [
  { keys: ['probes'], schema: pathProbes },
  { keys: ['kubeConfigSecretName'], schema: leaseProbe },
  {
    keys: ['internalKubeConfigSecretName', 'externalKubeConfigSecretName'],
    schema: pathLevelProbe,
  },
  { keys: ['dependentResourceInfos'], schema: leaseProbe },
  { keys: ['services'], schema: oldRestarter },
  { keys: ['servicesAndDependantSelectors'], schema: weeder },
];
