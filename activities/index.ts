import { ApplicationFailure } from '@temporalio/activity';
import { z } from 'zod';
import { downscaleActivities } from './downscale.ts';
import { followActivities } from './follow.ts';
import { groupActivities } from './group.ts';
import { withHeartbeats } from './progress.ts';
import { rotationActivities } from './rotation.ts';
import type { Tools } from './tools.ts';

type Activity = (input: never) => Promise<unknown>;

const clusterSchema = z.object({ group: z.object({ cluster: z.string() }) });

async function refuseOtherCluster(tools: Tools, input: unknown): Promise<void> {
  const theirs = clusterSchema.safeParse(input).data?.group.cluster;
  if (theirs === undefined || theirs === ((await tools.clusterId()) ?? theirs)) return;
  const remedy = 'give each cluster a Temporal namespace of its own';
  throw ApplicationFailure.retryable(
    `its workflow belongs to another Kubernetes cluster; ${remedy}`,
  );
}

/** Every activity of the worker. Each sends heartbeats if its caller set a heartbeat timeout. */
export function createActivities(tools: Tools): Record<string, Activity> {
  const activities: Record<string, Activity> = {
    ...groupActivities(tools),
    ...downscaleActivities(tools),
    ...followActivities(tools),
    ...rotationActivities(tools),
  };
  const guard =
    (activity: Activity): Activity =>
    (input) =>
      withHeartbeats(async () => {
        await refuseOtherCluster(tools, input);
        return activity(input);
      });
  return Object.fromEntries(
    Object.entries(activities).map(([name, activity]) => [name, guard(activity)]),
  );
}
