import type { ExitCode } from './faults.ts';
import { applicationOf } from './objects.ts';
import { statusOf } from './pod-status.ts';
import { CRASH_CODE, isClean, KILLED_CODE } from './pod.ts';
import { Runner } from './runner.ts';

/** Runs a pod with the simulated application in it. */
export class PodRunner extends Runner {
  private mounted = false;
  private restartsSeen = 0;
  private restartsAtJoin: number | undefined;

  protected cleanUp(): void {
    this.host.network.disconnect(this.pod);
  }

  protected status(): object {
    return statusOf(this.pod);
  }

  protected async run(): Promise<number | undefined> {
    const { pod, host } = this;
    pod.ip ??= await host.network.nextAddress();
    if (!this.mounted) {
      pod.application.volume = await host.limit(() => host.volumes.mount(pod.object));
      this.mounted = true;
    }
    // A deletion may have come during those waits.
    if (pod.leavingSinceMs !== undefined) return 0;
    const preparePorts = host.preparePortsOf(pod.object);
    pod.applicationName = applicationOf(pod.object, preparePorts);
    const nextMs = pod.advance(host.faults);
    if (pod.started && pod.restartCount !== this.restartsAtJoin) {
      this.restartsAtJoin = pod.restartCount;
      host.ring.join(pod);
    }
    // A restart breaks the connections that the old container had.
    if (!pod.listening || pod.restartCount !== this.restartsSeen) host.network.disconnect(pod);
    this.restartsSeen = pod.restartCount;
    const declared = pod.object.containers.flatMap(({ ports }) =>
      ports.map((it) => it.containerPort),
    );
    // A pod that declares its ports has no others, so a wrong prepare port fails as it really would.
    const ports = declared.length > 0 ? declared : preparePorts;
    if (pod.listening) await host.network.connect(pod, ports);
    return nextMs;
  }

  /** Until its time is up, a terminating pod stays as ready and as reachable as it was. */
  protected async terminate(sinceMs: number): Promise<number | undefined> {
    const { pod, host } = this;
    if (!pod.listening) host.network.disconnect(pod);
    if (host.faults.has('terminating', pod.object)) return undefined;
    const remainingMs = sinceMs + host.faults.terminationDelayMs - Date.now();
    if (remainingMs > 0) return remainingMs;
    if (pod.container && pod.object.graceSeconds !== 0) {
      const graceLeftMs = this.graceLeftMs(sinceMs);
      const code = pod.exit?.code ?? this.stopApplication(graceLeftMs);
      if (code === undefined) return graceLeftMs;
      if (pod.removal) pod.removal.exitCode = code === 'unknown' ? KILLED_CODE : code;
      host.network.disconnect(pod);
      await this.report(statusOf(pod));
    }
    host.network.disconnect(pod);
    await this.remove();
    return undefined;
  }

  /** Returns the exit code, or undefined while the application is still trying to flush. */
  private stopApplication(graceLeftMs: number): ExitCode | undefined {
    const { pod, host } = this;
    const injected = host.faults.activeOn('exit', pod.object).at(-1)?.code;
    let code = injected ?? (pod.crashing ? CRASH_CODE : 0);
    if (isClean(code) && !pod.application.stop()) {
      if (graceLeftMs > 0) return undefined;
      code = KILLED_CODE;
    }
    pod.end(code);
    return code;
  }
}
