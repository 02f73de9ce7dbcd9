import { patched, sleep, upsertMemo } from '@temporalio/workflow';

/** The next version: every workflow starts a timer first, and signs its memo at the end. */
export const interceptors = () => ({
  inbound: [
    {
      async execute(input, next) {
        if (patched('opening-timer')) void sleep('1h');
        const result = await next(input);
        if (patched('signature')) upsertMemo({ endedBy: 'the next version' });
        return result;
      },
    },
  ],
});
