import pLimit from 'p-limit';
import { hasStatus, ignoring } from '../../kube/client.ts';
import { type Node, parseNode } from '../../kube/node.ts';
import { NODES, pathOf } from '../../kube/resources.ts';
import { listOf, messageOf, quoted } from '../../rules/text.ts';
import { UserError } from '../../runtime/errors.ts';
import { print, warn } from '../output.ts';
import type { Session } from '../session.ts';

export interface NodeOptions {
  node?: string[];
  nodeSelector?: string;
  cordon?: boolean;
  dryRun?: boolean;
}

export interface ChosenNodes {
  names: string[];
  /** Those of them that could be read. */
  nodes: Node[];
}

const PARALLEL_CORDONS = 16;

function namesIn(lists: readonly string[]): string[] {
  const names = lists
    .flatMap((list) => list.split(','))
    .map((name) => name.trim().replace(/^(no|nodes?)\//i, ''));
  return [...new Set(names.filter(Boolean))];
}

function explain(error: unknown, verb: string): string {
  const right = hasStatus(error, 403) ? ` This needs the right to ${verb} nodes.` : '';
  return `${messageOf(error).replace(/\.$/, '')}.${right}`;
}

/** Undefined if pods are not chosen by their nodes. With both flags, a node must pass both. */
export async function chooseNodes(
  { kube }: Session,
  { node, nodeSelector: labelSelector, cordon }: NodeOptions,
): Promise<ChosenNodes | undefined> {
  const named = node && namesIn(node);
  if (labelSelector !== undefined) {
    const objects = await kube
      .list(pathOf(NODES), { query: { labelSelector } })
      .catch((error: unknown) => {
        const cause = explain(error, 'list');
        throw new UserError(`Cannot list the nodes that match ${quoted(labelSelector)}: ${cause}`);
      });
    const nodes = objects.map(parseNode).filter(({ name }) => named?.includes(name) ?? true);
    return { names: nodes.map(({ name }) => name), nodes };
  }
  if (!named) return undefined;
  const reads = named.map(async (name) => {
    try {
      return [parseNode(await kube.get(pathOf(NODES, undefined, name)))];
    } catch (error) {
      // Without `--cordon`, `--node` needs no right on nodes.
      if (!cordon && hasStatus(error, 403, 404)) return [];
      throw new UserError(`Cannot read node ${quoted(name)}: ${explain(error, 'get')}`);
    }
  });
  return { names: named, nodes: (await Promise.all(reads)).flat() };
}

export function warnIfSchedulable({ nodes }: ChosenNodes): void {
  const open = nodes.filter(({ isSchedulable }) => isSchedulable).map(({ name }) => name);
  if (open.length === 0) return;
  warn(`Replacements may be scheduled on ${listOf(open)} again. Give --cordon to prevent that.`);
}

/** Starts with dry runs, so that a missing right or a policy cannot leave a pool half cordoned. */
export async function cordonAll(
  { kube }: Session,
  { nodes }: ChosenNodes,
  isDryRun = false,
): Promise<void> {
  const names = nodes.filter(({ isCordoned }) => !isCordoned).map(({ name }) => name);
  const cordon = async (name: string, dryRun?: 'All'): Promise<string | undefined> => {
    const patch = { spec: { unschedulable: true } };
    try {
      // No pod lands on a node that has just been removed.
      await kube
        .patch(pathOf(NODES, undefined, name), patch, { query: { dryRun } })
        .catch(ignoring(404));
      return undefined;
    } catch (error) {
      return `Cannot cordon node/${name}: ${explain(error, 'patch')}`;
    }
  };
  const limit = pLimit(PARALLEL_CORDONS);

  const denial = (await limit.map(names, (name) => cordon(name, 'All'))).find(Boolean);
  if (denial) throw new UserError(`${denial} Nothing was cordoned or marked.`);
  const failures = isDryRun ? [] : await limit.map(names, (name) => cordon(name));
  const cordoned = names.filter((_, index) => failures[index] === undefined);
  print(...cordoned.map((name) => `node/${name} cordoned${isDryRun ? ' (dry run)' : ''}`));
  if (cordoned.length === names.length) return;
  throw new UserError([...failures.filter(Boolean), 'No pod was marked.'].join('\n'));
}
