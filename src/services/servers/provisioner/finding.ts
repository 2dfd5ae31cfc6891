import { z } from '@hono/zod-openapi';

export const findingSchema = z.object({
  type: z.enum(['executable_hook', 'symlink_escape', 'prompt_injection', 'suspicious_binary', 'unscanned_file']),
  severity: z.enum(['high', 'medium']),
  /** Within the repository. */
  path: z.string(),
  line: z.number().optional(),
  description: z.string(),
});

export type Finding = z.infer<typeof findingSchema>;
