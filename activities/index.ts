import { ApplicationFailure } from '@temporalio/activity';
import { z } from 'zod';
import type { Context } from '../context/context.ts';
import { isTransient } from '../kube/client.ts';
import { messageOf } from '../rules/text.ts';
import { isUnanswered } from '../temporal/failures.ts';
import { TRANSIENT } from '../workflows/contract/activities.ts';
import { holdActivities } from './hold/index.ts';
import { downscaleActivities } from './downscale.ts';
import { followActivities } from './follow.ts';
import { groupActivities } from './group.ts';
import { type IsUnhurried, withHeartbeats } from './progress.ts';
import { rotationActivities } from './rotation.ts';
import type { WorkerContext } from './context.ts';
import { watchdogActivities } from './watchdog/index.ts';

type Activity = (input: never) => Promise<unknown>;

// Each heartbeat is a write to Temporal's database, and these need no prompt cancellation.
const ONLY_WAITING = ['awaitWrite', 'settlePods'];

const clusterSchema = z.object({ cluster: z.string() });
const inGroupSchema = z.object({ group: clusterSchema });

async function refuseOtherCluster(context: Context, input: unknown): Promise<void> {
  const theirs = (inGroupSchema.safeParse(input).data?.group ?? clusterSchema.safeParse(input).data)
    ?.cluster;
  if (theirs === undefined || theirs === ((await context.clusterId()) ?? theirs)) return;
  const remedy = 'give each cluster a Temporal namespace of its own';
  throw ApplicationFailure.retryable(
    `its workflow belongs to another Kubernetes cluster; ${remedy}`,
  );
}

/** Every activity of the worker's main task queue. */
export function createActivities(context: WorkerContext): Record<string, Activity> {
  const activities = {
    ...groupActivities(context),
    ...downscaleActivities(context),
    ...followActivities(context),
    ...rotationActivities(context),
    ...watchdogActivities(context),
    ...holdActivities(context),
  };
  return guarded(context, activities, ({ activityType }) => ONLY_WAITING.includes(activityType));
}

/** Each refuses other clusters, marks transient failures, and sends heartbeats where they are due. */
export function guarded(
  context: Context,
  activities: Record<string, Activity>,
  isUnhurried?: IsUnhurried,
): Record<string, Activity> {
  const guard =
    (activity: Activity): Activity =>
    (input) =>
      withHeartbeats(async () => {
        try {
          await refuseOtherCluster(context, input);
          return await activity(input);
        } catch (error) {
          throw isTransient(error) || isUnanswered(error)
            ? ApplicationFailure.retryable(messageOf(error), TRANSIENT)
            : error;
        }
      }, isUnhurried);
  return Object.fromEntries(
    Object.entries(activities).map(([name, activity]) => [name, guard(activity)]),
  );
}
