import * as is from '../shapes.ts';
import { LONGEST_DURATION_MS } from '../time.ts';
import { MOST_TARGETS, type Probe, type Restarter, type Target, type TargetRef } from './model.ts';

const delay = is.between(0, LONGEST_DURATION_MS);
const period = is.between(1, LONGEST_DURATION_MS);
const name = is.optional(is.text);
const step = { delayMs: delay, after: is.list(is.count) };

const target = is.fields<Target>({
  ref: is.fields<TargetRef>({ group: is.string, kind: is.text, name, selector: name }),
  scaled: is.flag,
  optional: is.flag,
  replicas: is.optional(is.count),
  up: is.fields(step),
  // It is the sum of a delay and a timeout for each earlier level.
  down: is.fields({ ...step, patienceMs: is.between(0, 2 * MOST_TARGETS * LONGEST_DURATION_MS) }),
});

const probe = is.fields<Probe>({
  kind: is.oneOf('probe'),
  name: is.text,
  namespace: name,
  check: is.either(
    is.fields({ kind: is.oneOf('paths'), internalSecret: is.text, externalSecret: is.text }),
    is.fields({
      kind: is.oneOf('leases'),
      internalSecret: is.text,
      expiryMs: delay,
      failureFraction: is.between(0, 1),
    }),
  ),
  periodMs: period,
  jitter: is.between(0, 10),
  timeoutMs: period,
  startDelayMs: delay,
  recoveryDelayMs: delay,
  successThreshold: is.count,
  failureThreshold: is.count,
  order: is.oneOf('dependencies', 'levels'),
  targets: is.list(target),
});

const restarter = is.fields<Restarter>({
  kind: is.oneOf('restarter'),
  name: is.text,
  namespace: name,
  service: is.text,
  podSelectors: is.list(is.text),
  windowMs: period,
});

export const isWatchdogSpec = is.either(probe, restarter);
