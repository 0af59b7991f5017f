"""Reading and writing files: images, masks, CSV files and HDF5 stores."""
