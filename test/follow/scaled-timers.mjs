/** Workflow interceptors that run every timer of over an hour 7,200 times as fast. */
export const interceptors = () => ({
  outbound: [
    {
      startTimer: (input, next) =>
        next(
          input.durationMs > 3_600_000 ? { ...input, durationMs: input.durationMs / 7200 } : input,
        ),
    },
  ],
});
