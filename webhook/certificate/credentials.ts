import { readFile } from 'node:fs/promises';
import type { SecureContextOptions } from 'node:tls';
import type { Context } from '../../context/context.ts';
import { messageOf } from '../../rules/text.ts';
import { SECOND_MS } from '../../rules/time.ts';
import { UserError } from '../../runtime/errors.ts';
import { certificateExpiry } from '../../runtime/metrics.ts';
import type { KeyPair } from '../../runtime/self-signed.ts';
import { Loop } from '../../runtime/loop.ts';
import { CertificateKeeper, type SelfSignedSettings } from './keeper.ts';
import { certificatesIn, expiryMs, leafOf } from './pem.ts';

interface CertificateFiles {
  certFile: string;
  keyFile: string;
}

export interface TlsSettings {
  source: CertificateFiles | SelfSignedSettings;
  /** If set, a client must show a certificate that one of these authorities signed. */
  clientCaFile?: string;
}

// Polled, because the kubelet swaps a mounted Secret by a symbolic link, which a watch misses.
const FILE_POLL_MS = 2 * SECOND_MS;

async function readPair({ certFile, keyFile }: CertificateFiles): Promise<KeyPair> {
  try {
    const pair = { cert: await readFile(certFile, 'utf8'), key: await readFile(keyFile, 'utf8') };
    leafOf(pair);
    return pair;
  } catch (error) {
    throw new UserError(
      `Cannot use the certificate ${certFile} with the key ${keyFile}: ${messageOf(error)}`,
    );
  }
}

async function readClientCa(file: string): Promise<string> {
  try {
    const authorities = certificatesIn(await readFile(file, 'utf8'));
    if (authorities.length === 0) throw new Error('it holds no certificate in PEM');
    return authorities.join('');
  } catch (error) {
    throw new UserError(`Cannot use the client CA ${file}: ${messageOf(error)}`);
  }
}

/** Keeps a server's certificate and its clients' authorities current. */
export class Credentials {
  private keeper?: CertificateKeeper;
  private applied: Partial<KeyPair> & { ca?: string } = {};
  private polls: Loop[] = [];

  constructor(
    private readonly context: Context,
    private readonly settings: TlsSettings,
    private readonly server: { setSecureContext(options: SecureContextOptions): void },
  ) {}

  /** A file that cannot be used fails the start. Later, the last good one stays in use. */
  async start(): Promise<void> {
    const { source, clientCaFile } = this.settings;
    // The CA and the key pair load separately, so that a bad file blocks only its own update.
    const loaders: (() => Promise<void>)[] = [];
    if (clientCaFile !== undefined) {
      loaders.push(async () => this.apply({ ca: await readClientCa(clientCaFile) }));
    }
    if ('certFile' in source) loaders.push(async () => this.apply(await readPair(source)));
    for (const load of loaders) await load();
    const pauseMs = (): number => FILE_POLL_MS;
    this.polls = loaders.map((work) => new Loop(this.context.log, { work, pauseMs }));
    if ('secret' in source) {
      this.keeper = new CertificateKeeper(this.context, source, (pair) => this.apply(pair));
    }
  }

  unready(): string | undefined {
    return this.keeper?.unready();
  }

  stop(): void {
    for (const poll of this.polls) void poll.stop();
    this.keeper?.stop();
  }

  private apply(change: Credentials['applied']): void {
    const wanted = { ...this.applied, ...change };
    if (wanted.cert === this.applied.cert && wanted.ca === this.applied.ca) return;
    this.server.setSecureContext(wanted);
    this.applied = wanted;
    const [leaf] = certificatesIn(change.cert ?? '');
    if (!leaf) return;
    certificateExpiry.set({ use: 'webhook' }, expiryMs(leaf) / SECOND_MS);
    this.context.log.info({ expires: new Date(expiryMs(leaf)) }, 'Serving a certificate');
  }
}
