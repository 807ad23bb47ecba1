"""Uses the storage root of the server at TENSORWIRE_URL."""

import tensorwire as tw

tw.io.save("weights.safetensors", {"w": tw.asarray([1.0, 2.0])})
tw.publish("double", lambda x: 2 * x, tw.TensorSpec([None]), overwrite=True)
doubled = tw.published("double")([3.0])
print(tw.io.load("weights.safetensors")["w"].tolist(), doubled.tolist())
