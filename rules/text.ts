const NAMES_SHOWN = 5;
const QUOTE_LENGTH = 200;
// Temporal refuses a summary over 400 bytes, and a character takes up to three.
const LONGEST_SUMMARY = 128;

/** `a, b and c`, cut short so that a message about 1,000 pods stays readable. */
export function listOf(names: readonly string[]): string {
  const hidden = names.length - NAMES_SHOWN;
  const shown = hidden > 1 ? [...names.slice(0, NAMES_SHOWN), `${hidden} more`] : names;
  if (shown.length < 2) return shown.join('');
  return `${shown.slice(0, -1).join(', ')} and ${shown.slice(-1).join('')}`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function truncated(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 3)}...` : text;
}

/** Spells out control and direction characters, which could take over a terminal or a log line. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Quotes untrusted text for use inside one of our messages: one line, short and printable. */
export function quoted(text: string): string {
  return `"${printable(truncated(text.replace(/[\r\n]+/g, ' '), QUOTE_LENGTH))}"`;
}

/** A message without the details in its parentheses, which change from pod to pod. */
export function gistOf(message: string): string {
  return message.replace(/ \([^"()]*\)/g, '');
}

/** The Temporal UI renders summaries and details as Markdown. */
export function markdownText(text: string): string {
  return printable(text).replace(/[\\`*_[\]<>|~&#@]|:(?=\/\/)|(?<=www)\./gi, '\\$&');
}

/** One line for the Temporal UI, on a timer, an activity or a workflow. */
export function summaryText(text: string): string {
  return truncated(markdownText(text), LONGEST_SUMMARY);
}

/** The innermost useful message of an error, whatever was thrown. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const cause = error.cause instanceof Error ? messageOf(error.cause) : '';
  if (cause === '' || error.message.includes(cause)) return error.message;
  return error.message === '' ? cause : `${error.message}: ${cause}`;
}
