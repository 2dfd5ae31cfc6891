import { SentinelRegistry } from '@anthropic-ai/sandbox-runtime/dist/sandbox/credential-sentinel.js';

/**
 * Limits the library's swap of placeholder for key to the Authorization header. It has no setting for that, and swaps
 * in every header and in bodies too. An agent that printed its placeholder would then send the real key to the model
 * as part of the conversation, and the model can say it back.
 */
export function swapOnlyInAuthorization(): void {
  const { prototype } = SentinelRegistry;
  const swapInHeaders = prototype.substituteInHeaders;
  prototype.sentinelsForHost = () => [];
  prototype.substituteInHeaders = function (headers, ...where) {
    const only = { authorization: headers.authorization };
    swapInHeaders.call(this, only, ...where);
    if (only.authorization !== undefined) headers.authorization = only.authorization;
  };
}
