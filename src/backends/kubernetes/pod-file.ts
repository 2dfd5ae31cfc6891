import * as z from 'zod/mini';
import { Exit, errorText, Failure } from '../../base/failure.ts';
import { readOperatorFile } from '../../base/files.ts';
import { parseYaml, toData } from '../../base/yaml.ts';

const scalar = z.pipe(z.union([z.string(), z.number(), z.boolean()]), z.transform(String));
const mapping = z.record(z.string(), z.unknown());

/** Only what decides where a pod runs and how its image is pulled. The cluster checks what is inside each. */
const additionsSchema = z.partial(
  z.strictObject({
    nodeSelector: z.record(z.string(), scalar),
    tolerations: z.array(mapping),
    imagePullSecrets: z.array(z.strictObject({ name: z.string() })),
    affinity: mapping,
    topologySpreadConstraints: z.array(mapping),
    priorityClassName: z.string(),
  }),
);

export type PodAdditions = z.infer<typeof additionsSchema>;

const wholePod = z.strictObject({
  apiVersion: z.optional(z.string()),
  kind: z.optional(z.literal('Pod')),
  spec: mapping,
});

/** Reads `--kube-pod`: part of a pod's spec, with or without "spec:" above it. */
export function readPodFile(file: string): PodAdditions {
  const fix = `Write YAML with any of these keys: ${Object.keys(additionsSchema.shape).join(', ')}.`;
  const text = readOperatorFile('the pod file', file);
  if (text === undefined) throw new Failure(Exit.usage, `the pod file ${file} does not exist.`, 'Correct --kube-pod.');
  let data: unknown;
  try {
    data = toData(parseYaml(text)) ?? {};
  } catch (error) {
    throw new Failure(Exit.usage, `the pod file ${file} ${errorText(error)}.`, fix);
  }
  const result = additionsSchema.safeParse(wholePod.safeParse(data).data?.spec ?? data);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const what =
    issue?.code === 'unrecognized_keys'
      ? `has the key ${JSON.stringify(issue.keys[0])}, which cannot be set`
      : `has the wrong kind of value at ${JSON.stringify(issue?.path.join('.') || 'its top')}`;
  throw new Failure(Exit.usage, `the pod file ${file} ${what}.`, fix);
}
