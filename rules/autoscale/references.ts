/** How one object names another, as in an HPA's `scaleTargetRef`. */
export interface Reference {
  apiVersion: string;
  kind: string;
  name: string;
}

const APPS_KINDS = ['deployment', 'replicaset', 'statefulset'];

/** The API group of an apiVersion. The core group is the empty string. */
export function apiGroupOf(apiVersion: string): string {
  return apiVersion.includes('/') ? apiVersion.slice(0, apiVersion.indexOf('/')) : '';
}

/** The API group that serves a reference today. Old ones name `extensions`, or no group at all. */
export function currentApiGroup(apiVersion: string, kind: string): string {
  const group = apiGroupOf(apiVersion);
  const moved = ['', 'extensions'].includes(group) && APPS_KINDS.includes(kind.toLowerCase());
  return moved ? 'apps' : group;
}

/** True also where `written` is stale, since its author meant this object. */
export function refersTo(written: Reference, object: Reference): boolean {
  if (written.name !== object.name) return false;
  if (written.kind.toLowerCase() !== object.kind.toLowerCase()) return false;
  const group = currentApiGroup(object.apiVersion, object.kind);
  return written.apiVersion === '' || currentApiGroup(written.apiVersion, written.kind) === group;
}

export function labelOf({ kind, name }: Pick<Reference, 'kind' | 'name'>): string {
  return `${kind}/${name}`;
}
