import TestRunner from 'jest-runner';

/** Jest uses one runner after another, so this one's files have the machine to themselves. */
export default class SerialRunner extends TestRunner {
  isSerial = true;
}
