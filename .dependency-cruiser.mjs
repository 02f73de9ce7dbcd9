const CONTRACT = 'workflows/contract';
const SHARED = ['context', 'temporal', 'kube', 'runtime', 'rules', CONTRACT];

const MAY_IMPORT = {
  rules: [],
  workflows: ['rules'],
  runtime: ['rules'],
  kube: ['rules', 'runtime'],
  temporal: ['rules', 'runtime', CONTRACT],
  context: SHARED,
  activities: SHARED,
  webhook: SHARED,
  worker: [...SHARED, 'activities'],
  sandbox: ['kube', 'runtime'],
};

const layers = Object.entries(MAY_IMPORT).map(([folder, allowed]) => ({
  name: `${folder}-keeps-to-its-layer`,
  severity: 'error',
  from: { path: `^${folder}/` },
  to: { dependencyTypes: ['local'], pathNot: `^(${[folder, ...allowed].join('|')})/` },
}));

export default {
  forbidden: [
    ...layers,
    {
      name: 'rules-are-pure',
      severity: 'error',
      from: { path: '^rules/' },
      to: { pathNot: '^rules/' },
    },
    {
      // Every cached workflow pays for whatever the bundle holds.
      name: 'workflows-use-only-temporal',
      severity: 'error',
      from: { path: '^workflows/' },
      to: { pathNot: '^(workflows|rules)/|node_modules/@temporalio/(workflow|common)/' },
    },
    { name: 'no-cycles', severity: 'error', from: {}, to: { circular: true } },
  ],
  options: { doNotFollow: { path: 'node_modules' }, tsPreCompilationDeps: true },
};
