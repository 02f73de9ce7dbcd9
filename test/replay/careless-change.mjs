import { proxyActivities } from '@temporalio/workflow';

const { newFirstStep } = proxyActivities({ startToCloseTimeout: '1h' });

/** Makes every workflow schedule an activity first, with no `patched` around it. */
export const interceptors = () => ({
  inbound: [
    {
      execute(input, next) {
        void newFirstStep();
        return next(input);
      },
    },
  ],
});
