import { z } from 'zod';
import { parsedText, text } from '../../model/values.ts';
import { accessKeys, checkAccess } from './access.ts';
import { parseSelector } from './selector.ts';
import { workloadsSchema } from './workloads/schema.ts';

const selector = parsedText(parseSelector).meta({ title: 'label selector' });

const jumpPods = z.strictObject({
  selector: selector
    .refine(
      (requirements) => requirements.some(({ negated }) => !negated),
      'names no label that a jump pod has, and so would take in unrelated pods. Add one, such as app=bastion.',
    )
    .optional()
    .describe(
      "Further jump pods and their Services, beside SkyPilot's and dstack's. A pod's Service is one that selects it, and is called `NAME` or `NAME-service` or matches this selector.",
    ),
});

const instances = z.strictObject({
  selector: selector.optional().describe("Which pods are instances. By default, SkyPilot's and dstack's."),
  probe: z
    .enum(['port-forward', 'jump-pod', 'exec'])
    .default('port-forward')
    .describe(
      "ssh through a port-forward to the pod, ssh through its jump pod, or `pods/exec` with no ssh. A port-forward that stalls makes the pod `unknown`, not `hung`. A restart pins the pod's host key anew. A jump pod's key is not checked, since the API server vouches for it.",
    ),
  jumpPod: text
    .optional()
    .describe("For `probe: jump-pod`: the jump pod of pods that name none, in the pod's own namespace."),
  jumpUser: text.optional().describe('The ssh user on the jump pod. By default, the same as on the pod.'),
  container: text
    .optional()
    .describe(
      "The container that does the work, whose restart starts the pod's windows anew. By default the one that the annotation `kubectl.kubernetes.io/default-container` names, else the first. If sshd runs in it and all the others are background, no `pods/exec` is needed.",
    ),
});

/** `true` stands for the block with all its defaults. */
const switchOr = <Block extends z.ZodType>(block: Block) =>
  z.union([z.boolean().transform((on) => (on ? block.parse({}) : undefined)), block]).optional();

export const kubernetesSchema = z
  .strictObject({
    ...accessKeys,
    jumpPods: switchOr(jumpPods).describe(
      "Watch ssh jump pods and their Services: `true`, or a block. One that runs is `busy`, or `unknown` while one of its containers does not. SkyPilot's is in use while an unfinished pod has the label `skypilot-ssh-jump=NAME`.",
    ),
    instances: switchOr(instances).describe('Watch pods that stand in for machines: `true`, or a block.'),
    workloads: switchOr(workloadsSchema).describe('Pause idle pods through their top owner: `true`, or a block.'),
  })
  .superRefine((config, issues) => {
    checkAccess(config, issues);
    const hasPods = (config.jumpPods ?? config.instances) !== undefined;
    if (hasPods !== (config.workloads !== undefined)) return;
    const message = hasPods
      ? 'it selects both pods, which are deleted, and workloads, which are paused. Give workloads a scope of its own.'
      : 'it selects nothing. Add jumpPods: true, instances: true, or workloads: true.';
    issues.addIssue({ code: 'custom', message });
  });

export type KubernetesConfig = z.infer<typeof kubernetesSchema>;
