import { DefaultPayloadConverter, type Payload } from '@temporalio/common';

/**
 * People send signals with all kinds of tools. A payload that cannot be decoded would fail every
 * workflow task from then on, so it is passed on as text.
 */
class LenientPayloadConverter extends DefaultPayloadConverter {
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters
  override fromPayload<T>(payload: Payload): T {
    try {
      return super.fromPayload<T>(payload);
    } catch {
      return new TextDecoder().decode(payload.data ?? undefined) as T;
    }
  }
}

export const payloadConverter = new LenientPayloadConverter();
