import { Connection } from '@temporalio/client';
import { type Cleanup, sharedTemporalAddress, uniqueName } from './servers.ts';

export const ATTRIBUTES = [
  'ZonegateGroup',
  'ZonegateNamespace',
  'ZonegateOutcome',
  'ZonegateWorkload',
];

/** A namespace of the shared Temporal in which no Zonegate has registered search attributes. */
export class TemporalNamespace {
  readonly name = uniqueName('temporal');
  private readonly connection = Connection.lazy({ address: sharedTemporalAddress() });

  /** `aliases` names the first of the ten Keyword columns, and may repeat a name. */
  static async create(cleanup: Cleanup, aliases: string[] = []): Promise<TemporalNamespace> {
    const created = new TemporalNamespace();
    const { name: namespace, connection } = created;
    cleanup.add(() => connection.close());
    const workflowExecutionRetentionPeriod: any = { seconds: 86_400 };
    await connection.workflowService.registerNamespace({
      namespace,
      workflowExecutionRetentionPeriod,
    });
    const customSearchAttributeAliases = Object.fromEntries(
      aliases.map((alias, index) => [`Keyword${String(index + 1).padStart(2, '0')}`, alias]),
    );
    const config = { customSearchAttributeAliases };
    await connection.workflowService.updateNamespace({ namespace, config });
    return created;
  }

  /** The name of each column in use, sorted. */
  async aliases(): Promise<string[]> {
    const { workflowService } = this.connection;
    const { config } = await workflowService.describeNamespace({ namespace: this.name });
    return Object.values(config!.customSearchAttributeAliases!).sort();
  }

  async remove(alias: string): Promise<void> {
    const request = { namespace: this.name, searchAttributes: [alias] };
    await this.connection.operatorService.removeSearchAttributes(request);
  }
}
