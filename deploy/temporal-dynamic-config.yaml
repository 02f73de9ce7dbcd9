# For a self-hosted Temporal. As it comes, the server looks for new tasks 20 times a second and
# rounds timers up to 1 s, which an admission request has to wait for.
history.transferProcessorMaxPollRPS:
  - value: 1000
history.timerProcessorMaxPollRPS:
  - value: 1000
history.timerProcessorMaxTimeShift:
  - value: 10ms
system.enableActivityEagerExecution:
  - value: true
frontend.enableServerVersionCheck:
  - value: false
