import { defineSearchAttributeKey, type SearchAttributePair } from '@temporalio/common';

export const SEARCH_ATTRIBUTES = {
  namespace: defineSearchAttributeKey('ZonegateNamespace', 'KEYWORD'),
  group: defineSearchAttributeKey('ZonegateGroup', 'KEYWORD'),
  workload: defineSearchAttributeKey('ZonegateWorkload', 'KEYWORD'),
  outcome: defineSearchAttributeKey('ZonegateOutcome', 'KEYWORD'),
};

export type Attributes = Partial<Record<keyof typeof SEARCH_ATTRIBUTES, string>>;

export function attributePairs(attributes: Attributes): SearchAttributePair[] {
  const values: Record<string, string | undefined> = attributes;
  return Object.entries(SEARCH_ATTRIBUTES).flatMap(([name, key]) => {
    const value = values[name];
    return value === undefined ? [] : [{ key, value }];
  });
}

/** The memo of every child workflow. A listing shows it without needing search attributes. */
export interface WorkflowMemo {
  namespace: string;
  group: string;
  workload?: string;
  /** Plain text. */
  summary: string;
  askedBy: string;
  outcome?: string;
  reason?: string;
}
