import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';
import * as workflows from '../../workflows/index.ts';
import { bundleWith } from './bundle.ts';
import { failuresOf } from './failures.ts';
import { frozenVersions, HISTORIES, loadHistories, plainTextOf } from './history-files.ts';
import { Run } from './run.ts';
import { WAITS } from './waits.ts';

const histories = loadHistories();

test('has a history of every workflow type', () => {
  const recorded = new Set(histories.map(({ type }) => type));
  expect([...recorded].sort()).toEqual(Object.keys(workflows).sort());
});

test('has a history of every patch', () => {
  const folder = join(PACKAGE_ROOT, 'workflows');
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  const patches = files
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => [...readFileSync(join(folder, file), 'utf8').matchAll(/patched\('(.+?)'/g)])
    .map(([, id]) => id);
  const recorded = histories.flatMap(({ history }) => new Run(history).patches);
  expect(new Set(recorded)).toEqual(new Set(patches));
});

// A history of a release is the only proof that its running workflows still replay. Never record
// one afresh: guard the change with `patched()` instead.
test.each([...new Set(['v1', ...frozenVersions()])])(
  'keeps the histories of %s frozen',
  (version) => {
    const found = readdirSync(join(HISTORIES, version)).map((file) => {
      const name = `${version}/${file}`;
      const content = readFileSync(join(HISTORIES, name));
      return `${createHash('sha256').update(content).digest('hex')}  ${name}`;
    });
    const listed = readFileSync(join(HISTORIES, `${version}.sha256`), 'utf8');
    expect(found.sort()).toEqual(listed.trimEnd().split('\n').sort());
  },
);

const kinds = Object.entries(WAITS).flatMap(([type, waits]) =>
  Object.entries(waits).map(([wait, shows]) => ({ type, wait, shows })),
);

test.each(kinds)('has a history of format version 1 for $type: $wait', ({ type, shows }) => {
  const candidates = histories.filter((found) => found.version === 'v1' && found.type === type);
  const showing = candidates.filter(({ history }) => shows(new Run(history)));
  expect(showing.length).toBeGreaterThan(0);
  // A check that every history passes would tell nothing.
  expect(showing.length).toBeLessThan(candidates.length);
});

test('replays every history, so running workflows survive an upgrade to this build', async () => {
  const codePath = join(PACKAGE_ROOT, 'dist/workflow-bundle.js');
  expect(await failuresOf(histories, { codePath })).toEqual({});
});

test('catches a change without a patch in every history that has a command', async () => {
  const failures = await failuresOf(
    histories,
    await bundleWith(new URL('careless-change.mjs', import.meta.url)),
  );
  // A run that has only waited so far has nothing that new code could contradict.
  const exposed = histories.filter(({ history }) => new Run(history).hasCommands);
  expect(exposed.length).toBeGreaterThan(histories.length * 0.9);
  const errors = exposed.map(({ name }) => [name, failures[name]?.name]);
  expect(errors).toEqual(exposed.map(({ name }) => [name, 'DeterminismViolationError']));
});

test('keeps no host name and no path of the machine that recorded it', () => {
  const leaks = histories.flatMap(({ name, history }) => {
    const found = /"\d+@[^"]*|file:\/\/[^"]*|\.[cm]?[jt]s:\d+/.exec(plainTextOf(history));
    return found ? [`${name}: ${found[0]}`] : [];
  });
  expect(leaks).toEqual([]);
});
