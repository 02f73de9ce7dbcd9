import { sleep } from '@temporalio/workflow';

/** Makes every workflow start a timer first, with no `patched` around it. */
export const interceptors = () => ({
  inbound: [
    {
      execute(input, next) {
        void sleep('1h');
        return next(input);
      },
    },
  ],
});
