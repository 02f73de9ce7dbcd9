import { expect, test } from '@jest/globals';
import { runCommand, sealedEnvironment } from '../../sandbox/command.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { withCluster } from '../support/index.ts';
import { ATTRIBUTES, TemporalNamespace } from '../support/temporal-namespace.ts';

test.concurrent.each([
  ['none', [], []],
  ['all', [...ATTRIBUTES, 'Theirs', 'Theirs'], []],
  ['one twice', [...ATTRIBUTES, 'ZonegateGroup'], [/ZonegateGroup has 2 columns.*remove --name/]],
  ['only some', ['ZonegateGroup', 'ZonegateNamespace'], [/ZonegateWorkload.*ZonegateOutcome/]],
])(
  'check judges a Temporal namespace with %s of our search attributes',
  withCluster(async (world, _: string, aliases: string[], warnings: RegExp[]) => {
    const { name } = await TemporalNamespace.create(world.cleanup, aliases);
    const env = sealedEnvironment({ TEMPORAL_NAMESPACE: name });
    const check = [ZONEGATE_MAIN, 'check', ...world.connectionFlags];
    const { stdout } = await runCommand(process.execPath, check, { env });
    expect(stdout).toMatch(/^ok +Temporal:/m);
    expect(stdout.match(/^(warning|error) +Temporal:.*/gm) ?? []).toEqual(
      warnings.map((warning) => expect.stringMatching(warning)),
    );
  }),
);
