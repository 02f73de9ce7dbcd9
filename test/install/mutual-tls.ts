import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import * as x509 from '@peculiar/x509';
import { issueSelfSigned } from '../../runtime/self-signed.ts';
import { listen, LOOPBACK, reservePort } from '../../sandbox/ports.ts';
import { servers, type World } from '../support/index.ts';

const SERVER_NAME = 'temporal.example.com';

/** Temporal's native client refuses a server certificate that is marked as an authority. */
async function serverPair() {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=${SERVER_NAME}`,
    signingAlgorithm,
    keys,
    extensions: [new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: SERVER_NAME }])],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { cert: certificate.toString('pem'), key };
}

/** Puts Temporal behind mutual TLS, and gives the chart's values for reaching it. */
export async function temporalBehindMutualTls(world: World) {
  const pair = await serverPair();
  const order = { names: ['zonegate'], organization: 'Tests', lifetimeMs: 3600_000 };
  const client = await issueSelfSigned(order);
  const options = { ...pair, ca: client.cert, requestCert: true, ALPNProtocols: ['h2'] };
  const server = createServer(options, (socket) => {
    pipeline(socket, connect(servers().temporalPort, LOOPBACK), socket, () => socket.destroy());
  });
  const port = await reservePort();
  await listen(server, port);
  world.cleanup.add(() => server.close());

  const stringData = {
    'ca.crt': pair.cert,
    'tls.crt': client.cert,
    'tls.key': client.key,
    'api-key': 'ignored-by-the-dev-server',
  };
  await world.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'temporal' },
    stringData,
  });
  return {
    address: `${LOOPBACK}:${port}`,
    tls: { serverName: SERVER_NAME, caSecret: 'temporal', clientSecret: 'temporal' },
    apiKey: { secret: 'temporal' },
  };
}
