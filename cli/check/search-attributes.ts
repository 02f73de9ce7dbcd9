import { ATTRIBUTE_NAMES, missingAttributes } from '../../temporal/register-attributes.ts';
import type { Session } from '../session.ts';
import type { Report } from './report.ts';

/** Zonegate works with all four or with none. */
export function checkSearchAttributes(report: Report, session: Session): Promise<void> {
  const { temporal, timeoutMs } = session;
  const { client, target } = temporal;
  return temporal.before(Date.now() + timeoutMs, async () => {
    const { namespace } = target;
    const { config } = await client.workflowService.describeNamespace({ namespace });
    const aliases = Object.values(config?.customSearchAttributeAliases ?? {});
    for (const name of ATTRIBUTE_NAMES) {
      const columns = aliases.filter((alias) => alias === name).length;
      if (columns <= 1) continue;
      const fault = `search attribute ${name} has ${columns} columns, so listings miss workflows`;
      const command = `temporal operator search-attribute remove --name ${name}`;
      report.add('warning', `${fault}; remove one with "${command}"`);
    }

    // Temporal Cloud, for one, may refuse to list them.
    const missing = await missingAttributes(client).catch(() => []);
    if (missing.length === 0 || missing.length === ATTRIBUTE_NAMES.length) return;
    const fault = `some search attributes are missing (${missing.join(', ')})`;
    report.add(
      'warning',
      `${fault}, which can keep a workflow from ending; create them as Keywords`,
    );
  });
}
