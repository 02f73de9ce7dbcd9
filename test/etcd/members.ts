import { LOOPBACK, reservePort } from '../../sandbox/ports.ts';
import { type Manifest, zone } from '../support/manifests.ts';

export const MEMBERS = ['etcd-zone-a', 'etcd-zone-b', 'etcd-zone-c'];

/** Three zones of one member each. Clients reach a member at its pod's address and `clientPort`. */
export async function etcdZones(clientPort: number): Promise<Manifest[]> {
  // A peer's address must outlive its pod. With no DNS here, each member has a port of its own.
  const peerUrls = await Promise.all(
    MEMBERS.map(async () => `http://${LOOPBACK}:${await reservePort()}`),
  );
  const cluster = MEMBERS.map((name, index) => `${name}-0=${peerUrls[index]}`).join();
  return MEMBERS.map((name, index) => {
    const container = {
      name: 'etcd',
      image: 'etcd:1',
      env: [
        { name: 'POD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
        { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
        // etcd 3.4 refuses to start on Arm without it.
        ...(process.arch === 'arm64' ? [{ name: 'ETCD_UNSUPPORTED_ARCH', value: 'arm64' }] : []),
      ],
      args: [
        '--name=$(POD_NAME)',
        '--data-dir=/data/etcd',
        `--listen-client-urls=http://$(POD_IP):${clientPort}`,
        `--advertise-client-urls=http://$(POD_IP):${clientPort}`,
        `--listen-peer-urls=${peerUrls[index]}`,
        `--initial-advertise-peer-urls=${peerUrls[index]}`,
        `--initial-cluster=${cluster}`,
      ],
      volumeMounts: [{ name: 'data', mountPath: '/data' }],
      // /health needs a leader, so the threshold is far longer than any election.
      readinessProbe: {
        httpGet: { path: '/health', port: clientPort },
        periodSeconds: 1,
        timeoutSeconds: 5,
        failureThreshold: 60,
      },
    };
    const podSpec = { containers: [container] };
    return zone(name, { replicas: 1, prepare: false, claims: true, podSpec });
  });
}
