import { statSync } from 'node:fs';

/** Large files first, as jest has it. The soak is small but long, and must not be left for last. */
export default class Sequencer {
  sort(tests) {
    const isSoak = ({ path }) => path.endsWith('soak.test.ts');
    const others = tests
      .filter((test) => !isSoak(test))
      .sort((one, other) => statSync(other.path).size - statSync(one.path).size);
    return others.toSpliced(others.length / 2, 0, ...tests.filter(isSoak));
  }

  cacheResults() {}
}
