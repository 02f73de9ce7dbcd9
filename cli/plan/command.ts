import type { Command } from 'commander';
import { MOST_PODS_PER_ZONE } from '../../rules/zone.ts';
import { operate, operateCommand, type OperateOptions } from '../command.ts';
import type { PlanOptions } from './plan.ts';
import { wholeNumber, zoneTrackerOption } from '../options.ts';
import { examples, outputOption } from '../output.ts';

export function addPlanCommand(program: Command): void {
  operateCommand(program, 'plan', 'Show what would happen to which pods, and when')
    .argument('<zone>', 'a workload as NAME or KIND/NAME; without --replicas also a group')
    .option(
      '--replicas <count>',
      'as if it were scaled to this now',
      wholeNumber(0, MOST_PODS_PER_ZONE),
    )
    .addOption(zoneTrackerOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'zonegate plan ingester-zone-a --replicas 30',
        'zonegate plan ingester     # what is still to come',
      ),
    )
    .action((zone: string, options: OperateOptions & PlanOptions) =>
      operate(options, async (session) => {
        const { showPlan } = await import('./plan.ts');
        await showPlan(session, zone, options);
      }),
    );
}
