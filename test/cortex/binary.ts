import { messageOf } from '../../rules/text.ts';
import { runCommand } from '../../sandbox/command.ts';

const VERSION = '1.21.1';

export const WHERE_TO_GET = `Get Cortex from https://github.com/cortexproject/cortex/releases/tag/v${VERSION}.`;

/** Rejects unless the program is a Cortex. Returns what it says of its version. */
export async function identifyCortex(binary: string): Promise<string> {
  const signal = AbortSignal.timeout(60_000);
  const { stdout } = await runCommand(binary, ['-version'], { signal }).catch((error) => {
    throw new Error(`Cannot run ${binary}: ${messageOf(error)}. ${WHERE_TO_GET}`);
  });
  const match = /^Cortex, version (\S*) .*/m.exec(stdout);
  if (!match) throw new Error(`${binary} is not Cortex, going by its -version. ${WHERE_TO_GET}`);
  // A plain `go build` leaves the version empty.
  const [line, version] = match;
  if (version === '' || version === VERSION) return line;
  return `${line}. The cases were written for ${VERSION}.`;
}
