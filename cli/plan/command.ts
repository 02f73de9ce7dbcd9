import type { Command } from 'commander';
import { MOST_PODS_PER_ZONE } from '../../rules/zone.ts';
import { examples, lazyAction, sessionCommand } from '../command.ts';
import { outputOption, wholeNumber, zoneTrackerOption } from '../options.ts';

export function addPlanCommand(program: Command): void {
  const count = wholeNumber(0, MOST_PODS_PER_ZONE);
  sessionCommand(program, 'plan', 'Show what would happen to which pods, and when')
    .argument('<zone>', 'a workload as NAME or KIND/NAME; without --replicas also a group')
    .option('--replicas <count>', 'as if it were scaled to this now', count)
    .addOption(zoneTrackerOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'zonegate plan ingester-zone-a --replicas 30',
        'zonegate plan ingester     # what is still to come',
      ),
    )
    .action(lazyAction(() => import('./plan.ts')));
}
