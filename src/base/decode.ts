// Decodes text as editors save it: UTF-8 or UTF-16, with or without a byte order mark. The bundles share this file.
export { legacyHookDecode as decodeText } from '@exodus/bytes/encoding-lite.js';
