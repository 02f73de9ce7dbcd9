import { LOOPBACK, reservePort } from '../../sandbox/ports.ts';

export interface Ports {
  http: number;
  grpc: number;
  gossip: number;
}

export async function reservePorts(): Promise<Ports> {
  return { http: await reservePort(), grpc: await reservePort(), gossip: await reservePort() };
}

/** What every process of one Cortex shares. */
export interface Layout {
  bucketFolder: string;
  /** The others join the gossip through it. */
  distributor: Ports;
}

/**
 * By default Cortex listens on every interface, advertises that of eth0, and looks for Consul and
 * S3. These flags keep it on one loopback address.
 */
function commonFlags(target: string, ip: string, ports: Ports, layout: Layout): string[] {
  return [
    `-target=${target}`,
    '-auth.enabled=false',
    '-tracing.type=none',
    `-server.http-listen-address=${ip}`,
    `-server.http-listen-port=${ports.http}`,
    `-server.grpc-listen-address=${ip}`,
    `-server.grpc-listen-port=${ports.grpc}`,
    `-memberlist.bind-addr=${ip}`,
    `-memberlist.bind-port=${ports.gossip}`,
    `-memberlist.advertise-addr=${ip}`,
    `-memberlist.advertise-port=${ports.gossip}`,
    `-ingester.lifecycler.addr=${ip}`,
    `-distributor.ring.instance-addr=${ip}`,
    `-querier.instance-addr=${ip}`,
    `-store-gateway.sharding-ring.instance-addr=${ip}`,
    '-ring.store=memberlist',
    '-distributor.ring.store=inmemory',
    '-distributor.ha-tracker.enable=false',
    '-store-gateway.sharding-ring.store=inmemory',
    '-blocks-storage.backend=filesystem',
    `-blocks-storage.filesystem.dir=${layout.bucketFolder}`,
    '-blocks-storage.bucket-store.bucket-index.enabled=false',
    '-distributor.replication-factor=3',
    '-distributor.zone-awareness-enabled=true',
    '-distributor.shard-by-all-labels=true',
    '-distributor.extend-writes=false',
    // A busy machine must not look like an ingester that is down.
    '-distributor.remote-timeout=20s',
    // Gossip that went to a pod which has since left is made up for this often.
    '-memberlist.pullpush-interval=2s',
    // A stopping process waits up to 10 s for its queue of gossip to empty.
    '-memberlist.gossip-nodes=8',
    '-memberlist.gossip-interval=100ms',
  ];
}

function joinFlag({ distributor }: Layout): string {
  return `-memberlist.join=${LOOPBACK}:${distributor.gossip}`;
}

export function distributorFlags(layout: Layout): string[] {
  return commonFlags('distributor', LOOPBACK, layout.distributor, layout);
}

/** The `args` of a pod that has POD_NAME, POD_IP and a volume at /data. */
export function ingesterFlags(zone: string, ports: Ports, layout: Layout): string[] {
  return [
    ...commonFlags('ingester', '$(POD_IP)', ports, layout),
    joinFlag(layout),
    '-ingester.lifecycler.ID=$(POD_NAME)',
    `-ingester.availability-zone=${zone}`,
    '-ingester.unregister-on-shutdown=false',
    '-ingester.readiness-check-ring-health=false',
    // The ring learns a pod's new address from its first heartbeat.
    '-ingester.heartbeat-period=2s',
    '-blocks-storage.tsdb.dir=/data/tsdb',
    '-blocks-storage.tsdb.flush-blocks-on-shutdown=false',
  ];
}

/** One process that reads both the ingesters and the bucket. */
export function readerFlags(ports: Ports, folder: string, layout: Layout): string[] {
  return [
    ...commonFlags('querier,store-gateway', LOOPBACK, ports, layout),
    joinFlag(layout),
    `-querier.store-gateway-addresses=${LOOPBACK}:${ports.grpc}`,
    `-querier.active-query-tracker-dir=${folder}/queries`,
    `-blocks-storage.bucket-store.sync-dir=${folder}/index`,
  ];
}
