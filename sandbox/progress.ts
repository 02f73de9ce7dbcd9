import { z } from 'zod';
import type { KubeClient } from '../kube/client.ts';
import { Informer } from '../kube/informer.ts';
import { EVENTS, pathOf } from '../kube/resources.ts';
import { createLog } from '../runtime/log.ts';
import type { PodCall } from './kubelet/answering.ts';
import type { Removal } from './kubelet/kubelet.ts';

/** Shows one line to the user. The text may come from a manifest or from the cluster. */
export type Say = (line: string) => void;

const eventSchema = z.object({
  involvedObject: z.object({ name: z.string().default('') }),
  reason: z.string().default(''),
  message: z.string().default(''),
});

function timed(origin: 'pod' | 'event', text: string): string {
  const time = new Date().toISOString().slice(11, 19);
  return `   ${time} ${origin.padEnd(5)} ${text}`;
}

export function describeCall({ pod, method, path, status }: PodCall): string {
  return timed('pod', `${pod} got ${method} ${path} and answered ${status ?? 'too late'}`);
}

export function describeRemoval({ pod, prepared, retiring }: Removal): string {
  return timed('pod', `${pod} stops${prepared || retiring ? ', prepared to leave for good' : ''}`);
}

/** Prints each new Event of Zonegate until it is stopped. */
export function printEvents(kube: KubeClient, say: Say): { stop: () => void } {
  return new Informer(kube, createLog('silent'), {
    path: pathOf(EVENTS),
    fieldSelector: 'source=zonegate',
    parse: (object) => eventSchema.parse(object),
    onChange: (before, event) => {
      if (before || !event) return;
      say(timed('event', `${event.involvedObject.name} ${event.reason}: ${event.message}`));
    },
  }).start();
}
