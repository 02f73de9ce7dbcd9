// Jest gives each test file an `Error` of its own, of which Node's errors are not instances. Code
// that reads their `code` would then act differently under test.
import { isNativeError } from 'node:util/types';

const inherits = Function.prototype[Symbol.hasInstance];

Object.defineProperty(Error, Symbol.hasInstance, {
  value(candidate) {
    return inherits.call(this, candidate) || (this === Error && isNativeError(candidate));
  },
});
