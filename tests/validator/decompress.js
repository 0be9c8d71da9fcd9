// Rewrites the GLB that is named first as the second, with its Draco geometry decoded as a web page decodes it.
const { NodeIO } = require("@gltf-transform/core");
const { ALL_EXTENSIONS, KHRDracoMeshCompression } = require("@gltf-transform/extensions");
const draco = require("draco3dgltf");

draco.createDecoderModule().then(async (decoder) => {
  const io = new NodeIO().registerExtensions(ALL_EXTENSIONS).registerDependencies({ "draco3d.decoder": decoder });
  const document = await io.read(process.argv[2]);
  document.createExtension(KHRDracoMeshCompression).dispose();
  await io.write(process.argv[3], document);
});
