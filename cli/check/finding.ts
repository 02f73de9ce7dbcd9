import { counted } from '../../rules/text.ts';

export interface Finding {
  level: 'ok' | 'warning' | 'error';
  /** What was checked, or the file. */
  subject: string;
  message: string;
}

type Reporter = Record<Finding['level'], (message: string) => Finding>;

export function about(subject: string): Reporter {
  const at =
    (level: Finding['level']) =>
    (message: string): Finding => ({ level, subject, message });
  return { ok: at('ok'), warning: at('warning'), error: at('error') };
}

export function countOf(findings: readonly Finding[], level: Finding['level']): number {
  return findings.filter((finding) => finding.level === level).length;
}

export function findingLines(findings: readonly Finding[]): string[] {
  const lines = findings.map(
    ({ level, subject, message }) => `${level.padEnd(7)}  ${subject}: ${message}`,
  );
  const [errors, warnings] = [countOf(findings, 'error'), countOf(findings, 'warning')];
  return [...lines, '', `${counted(errors, 'error')}, ${counted(warnings, 'warning')}.`];
}
