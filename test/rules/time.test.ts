import { expect, test } from '@jest/globals';
import { pauseFrom } from '../../rules/pause.ts';
import { listOf, markdownText, quoted } from '../../rules/text.ts';
import { formatDuration, formatTime, parseDuration, parseTime } from '../../rules/time.ts';

test.each([
  ['0', 0],
  ['0s', 0],
  ['90s', 90_000],
  ['1.5h', 5_400_000],
  ['1h30m', 5_400_000],
  [' 1H 30M ', 5_400_000],
  ['1d', 86_400_000],
  ['1w', 604_800_000],
  ['250ms', 250],
  ['1ns', 1],
])('reads the duration %j', (text, expected) => {
  expect(parseDuration(text)).toBe(expected);
});

test.each(['', '12', '-1h', 'h', '1h30', '1 hour', '1e3s', '999y'])(
  'refuses the duration %j',
  (text) => {
    expect(parseDuration(text)).toBeUndefined();
  },
);

test('prints a duration as people write it', () => {
  expect([0, 250, 5000, 5_400_000, 86_400_000].map(formatDuration)).toEqual([
    '0s',
    '250ms',
    '5s',
    '1h30m',
    '24h',
  ]);
});

test.each([
  '2030-01-07T12:00:00Z',
  '2030-01-07t12:00:00.000z',
  '2030-01-07T13:00:00+01:00',
  '2030-01-07 12:00:00+00:00',
  '2030-01-07T12:00Z',
  formatTime(Date.UTC(2030, 0, 7, 12)),
])('reads the time %j', (text) => {
  expect(parseTime(text)).toBe(Date.UTC(2030, 0, 7, 12));
});

test.each([
  '2030-01-07',
  '2030-01-07T12:00:00',
  '2030-02-30T12:00:00Z',
  '2030-13-01T00:00:00Z',
  'tomorrow',
])('refuses the time %j', (text) => {
  expect(parseTime(text)).toBeUndefined();
});

test.each([
  [undefined, {}],
  [null, {}],
  [' audit ', { reason: 'audit' }],
  [42, { reason: '42' }],
  [
    { Reason: 'audit', For: '2h' },
    { reason: 'audit', untilMs: 7_200_000 },
  ],
  [{ for: 3600 }, { reason: 'for="3600" was ignored: it is no duration such as 2h' }],
])('pauses on the input %j', (input, expected) => {
  expect(pauseFrom(input, 0)).toEqual({ sinceMs: 0, ...expected });
});

test("keeps other people's text from becoming escapes or Markdown", () => {
  expect(quoted('a\u001b[2J\r\nb')).toBe('"a\\u001b[2J b"');
  expect(markdownText('![x](http://a.example) <b>')).toBe('!\\[x\\](http\\://a.example) \\<b\\>');
});

test('shortens a long list', () => {
  expect(listOf(['a'])).toBe('a');
  expect(listOf([...'abcdef'])).toBe('a, b, c, d, e and f');
  expect(listOf([...'abcdefgh'])).toBe('a, b, c, d, e and 3 more');
});
