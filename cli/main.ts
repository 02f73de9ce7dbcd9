#!/usr/bin/env node
import { Command } from 'commander';
import { messageOf, printable } from '../rules/text.ts';
import { errorCode } from '../runtime/errors.ts';
import { addAcknowledgeCommand } from './commands/acknowledge.ts';
import { addAutoscaleCommand } from './commands/autoscale.ts';
import { addCheckCommand } from './commands/check.ts';
import { addHistoryCommand } from './commands/history.ts';
import { addHurryCommand } from './commands/hurry.ts';
import { addPauseCommand } from './commands/pause.ts';
import { addPlanCommand } from './commands/plan.ts';
import { addResumeCommand } from './commands/resume.ts';
import { addRetireCommand } from './commands/retire.ts';
import { addRotateCommand } from './commands/rotate.ts';
import { addScaleCommand } from './commands/scale.ts';
import { addServeCommands } from './commands/serve.ts';
import { addSandboxCommand } from './commands/sandbox.ts';
import { addStatusCommand } from './commands/status.ts';
import { GoFlagError, translateRolloutOperatorFlags } from './rollout-operator-flags.ts';

// Commands import what they need when they run, so that each process loads only its own part.
const program = new Command('zonegate')
  .description('Durable, zone-aware downscales, rotations and drains for Kubernetes.')
  .showHelpAfterError('Run it with --help for its options.');

addStatusCommand(program);
addHistoryCommand(program);
addPlanCommand(program);
addPauseCommand(program);
addResumeCommand(program);
addHurryCommand(program);
addAcknowledgeCommand(program);
addRotateCommand(program);
addCheckCommand(program);
addRetireCommand(program);
addServeCommands(program);
addAutoscaleCommand(program);
addScaleCommand(program);
addSandboxCommand(program);

// The reader has seen enough, as `head` soon has.
process.stdout.on('error', (error) => process.exit(errorCode(error) === 'EPIPE' ? 0 : 1));

try {
  const { args, warnings } = translateRolloutOperatorFlags(process.argv.slice(2));
  for (const warning of warnings) process.stderr.write(`warning: ${warning}\n`);
  await program.parseAsync(args, { from: 'user' });
} catch (error) {
  const lines = messageOf(error).split('\n').map(printable);
  process.stderr.write(`error: ${lines.join('\n')}\n`);
  process.exitCode = error instanceof GoFlagError ? error.exitCode : 1;
}
