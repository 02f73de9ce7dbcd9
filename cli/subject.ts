import { behindMirror, findSubject, type Subject } from './scalable.ts';
import { Discovery } from '../kube/discovery.ts';
import type { Cluster } from '../kube/objects.ts';
import { labelOf } from '../rules/autoscale/references.ts';
import { UserError } from '../runtime/errors.ts';
import type { ConnectionSettings } from '../runtime/settings.ts';
import { connect } from './connect.ts';
import type { ConnectionOptions } from './options.ts';
import { note } from './output.ts';

export interface Session extends Cluster {
  settings: ConnectionSettings;
}

export async function inSession(
  options: ConnectionOptions,
  work: (session: Session) => Promise<void>,
): Promise<void> {
  const { kube, settings } = connect(options);
  try {
    await work({ kube, settings, discovery: new Discovery(kube) });
  } finally {
    kube.close();
  }
}

/** The object that decides the count of the one that the user named. */
export async function chooseSubject(session: Session, typed: string): Promise<Subject> {
  const { namespaces } = session.settings;
  const [namespace] = namespaces === 'all' || namespaces.length > 1 ? [] : namespaces;
  if (namespace === undefined) throw new UserError('Name exactly one namespace, with -n.');
  const named = await findSubject(session, namespace, typed);
  const subject = await behindMirror(session, named);
  if (subject !== named) {
    note(
      `${labelOf(named.reference)} mirrors ${labelOf(subject.reference)}, so that is the target.`,
    );
  }
  return subject;
}
