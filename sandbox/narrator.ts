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

/** Tells what the pods see and what Zonegate reports, as it happens. */
export class Narrator {
  private events?: Informer<z.infer<typeof eventSchema>>;

  constructor(private readonly say: Say) {}

  call({ pod, method, path, status }: PodCall): void {
    this.tell('pod', `${pod} got ${method} ${path} and answered ${status ?? 'too late'}`);
  }

  removal({ pod, prepared, retiring }: Removal): void {
    this.tell('pod', `${pod} stops${prepared || retiring ? ', prepared to leave for good' : ''}`);
  }

  followEvents(kube: KubeClient): void {
    this.events = new Informer(kube, createLog('silent'), {
      path: pathOf(EVENTS),
      fieldSelector: 'source=zonegate',
      parse: (object) => eventSchema.parse(object),
      onChange: (before, event) => {
        if (before || !event) return;
        this.tell('event', `${event.involvedObject.name} ${event.reason}: ${event.message}`);
      },
    }).start();
  }

  stop(): void {
    this.events?.stop();
  }

  private tell(origin: string, text: string): void {
    const time = new Date().toISOString().slice(11, 19);
    this.say(`   ${time} ${origin.padEnd(5)} ${text}`);
  }
}
